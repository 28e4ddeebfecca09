"""`headway drill`: staged faults, met by the same processes that run real jobs."""
