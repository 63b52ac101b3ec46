set scheduler-locking sideways
tbreak mix
run mix
# Only the focused warp runs, as far as it can.
set scheduler-locking on
continue
next
cuda thread 32
# With it off, a warp that has to run during a step stops at a breakpoint.
cuda thread 0
set scheduler-locking off
break 30 if t == 33
next
set scheduler-locking step
next
delete
set scheduler-locking on
continue
print data[0]
print data[63]
set scheduler-locking step
continue
