break 41
break calls
run calls
backtrace
next
list
info args
cuda block 1 thread 2
print blockIdx.x
delete
run faults
