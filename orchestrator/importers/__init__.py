"""Other schedulers' job lists, turned into a jobs file."""
