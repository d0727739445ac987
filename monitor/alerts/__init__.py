"""Alerting: findings become incidents, incidents fill an outbox, and the outbox is delivered to receivers."""
