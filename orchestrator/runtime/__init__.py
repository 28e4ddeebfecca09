"""The moving parts: supervised attempts, the worker, beat, the monitor and `up`."""
