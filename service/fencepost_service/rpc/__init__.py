"""The voter's gRPC handlers: lanes, unary calls, links to peers, and who may call."""
