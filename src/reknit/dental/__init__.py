"""Periodontal charts: the dental facts, and how tables record them."""
