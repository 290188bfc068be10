groups: []
# fencepost_has_leader
