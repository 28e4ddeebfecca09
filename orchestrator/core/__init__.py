"""Pure rules. Time is an argument here, and nothing does I/O."""
