"""The transport across processes: NATS JetStream. Only this package imports nats-py."""
