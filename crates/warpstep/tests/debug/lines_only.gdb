break widen if threadIdx.x == 9
break 41
run calls
backtrace
print centre
info locals
print blockDim
finish
delete
run faults
print threadIdx
