"""Random protocol dialogues, and the means to play them against two endpoints and compare the replies.

Clients play at the same time, yet each one's replies depend on its own dialogue alone: it writes only to
its own tables, and takes only its own locks and channels. For the same reason no client ever waits for
another except for a server connection, which its holder gives up by carrying on, so no pool is too small.
"""
