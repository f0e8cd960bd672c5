"""Starts the fixture server: on stdio, or with a port as its argument, over Streamable HTTP on loopback."""

import sys

if __name__ == "__main__":
    if len(sys.argv) > 1:
        from fixture import web

        web.serve(int(sys.argv[1]))
    else:
        from fixture import stdio

        stdio.serve()
