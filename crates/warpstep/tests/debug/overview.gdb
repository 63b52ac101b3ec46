info cuda threads
lanes i
break 48 if blockIdx.x == 1 && threadIdx.x < 16
run branches
info cuda kernels
info cuda blocks
info cuda threads
info cuda warps
info cuda lanes
info cuda barriers
lanes i / 8
lanes/x -block i >> 5
lanes 100 / (i - 65) > 1000
cuda lane 2
cuda warp 1 lane 32
cuda kernel 0 lane 3
cuda kernel 1
lanes nonsense
lanes
info cuda
info cuda sms
info cuda threads block 1
delete
# A caller's variable, and threads that are not in the call.
tbreak calls
run calls
lanes -block threadIdx.x % 3 == 0
advance factorial
advance factorial
lanes -block n
up 2
lanes -block n
delete
break 73 if threadIdx.x == 40
run barriers
info cuda barriers
info cuda warps
delete
run stuck
info cuda barriers
break 84
run whole_grid
info cuda threads
