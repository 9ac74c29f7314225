"""What torch does to abstract values, and the events that it gives rise to. torch is never imported."""
