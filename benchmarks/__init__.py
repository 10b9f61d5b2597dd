"""Speed, as ratios against the fastest peers, measured side by side in one run."""
