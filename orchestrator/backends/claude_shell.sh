# Claude Code reads this before each shell command, which would otherwise inherit the CLI's credentials.
unset ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN HEADWAY_TOOL_TOKEN
