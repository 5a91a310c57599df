"""The work behind the pytest plugin.

A ``Roster`` lives where tests run, and a ``Ledger`` where they are reported. Under xdist those are different
processes, so the one tells the other everything in a ``Note`` on a test's report, in a serial run too.
"""
