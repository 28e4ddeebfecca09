"""The only code that knows Redis keys. Every transition is one Lua script, and is safe to repeat."""
