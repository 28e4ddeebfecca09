"""What users write: settings, the jobs file, schedules and limits."""
