"""How a user's score is called: its form, the rules that it must keep, and the line at which it breaks one."""
