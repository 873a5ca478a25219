"""The facts of a run, as plain values. Nothing reaches a report except through here."""
