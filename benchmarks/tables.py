"""Markdown tables, printed a row at a time so that a slow benchmark shows its progress."""


def print_header(*titles, labels=1):
    """Begin a table. Its first `labels` columns hold words, and the others figures."""
    print()
    print_row(*titles)
    print("|" + "---|" * labels + "--:|" * (len(titles) - labels))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
