"""Finite Markov decision processes and their builders."""
