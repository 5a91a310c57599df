"""What is known of a problem before its checks run. It measures, and gives no verdicts."""
