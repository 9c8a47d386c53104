"""The wear task: how worn a cutting tool is, from the signals of each cut."""
