# `out` has 192 elements, so i = 162 is the first to write past it. Equal findings stop only once.
run faults
print i
print out[i + 30]
print *out@193
continue
print i
backtrace
continue
print threadIdx.x
continue
# A block that is started by moving the focus stops at its findings too.
tbreak faults
run
cuda block 1
tbreak 93 if i == 0
run
cuda block 2
print i
# Each warp of a deadlock can be seen where it waits.
run stuck
cuda thread 32
run bad_free
backtrace
next
continue
run crash
