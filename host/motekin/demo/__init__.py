"""A simulated greenhouse in accelerated time, through the real gateway, broker and cloud."""
