break barriers
run barriers
cuda block thread
cuda thread 5
next
next
print ring[63]
# The other warp has to reach the barrier first, and then stops where this one does.
next
print ring[63]
cuda thread 63
cuda thread 5
next
print opposite
next
print ring[5]
next
print neighbour
# A block that has not started runs to the breakpoint.
cuda block (2,0,0) thread (40,0,0)
next 4
print opposite
cuda kernel block thread warp lane
cuda warp 0 lane 3
cuda block 3
cuda thread 0,1
cuda thread 1,2,3,4
cuda kernel 5
cuda nothing
continue
cuda block 0
delete
continue
cuda thread
# Stepping over a barrier for the whole grid runs the other blocks.
tbreak whole_grid
run whole_grid
next
print *out@3
next
print *out@3
continue
