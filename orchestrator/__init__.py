"""Headway: a cron orchestrator for AI-agent jobs. Alive is not progress."""
