"""The command-line interface. Each command parses options, calls the library and prints."""
