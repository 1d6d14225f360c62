"""Record LLM traffic, read it as a sequence, explain rate limits, and replay it in tests."""
