"""The larger commands of `probe`. They parse arguments, call the library and print.

Each imports what it needs when it is called, so that `--help` and `sql` start quickly.
"""
