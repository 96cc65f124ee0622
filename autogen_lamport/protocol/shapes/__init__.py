"""Each host's and provider's messages, to and from the chat shape of `messages.py`. All is plain data."""
