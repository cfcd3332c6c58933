"""Lists, arrays and series outside any frame."""
