"""Whom to send what: a few rules from customers' features. See `docs/targeting.md`."""
