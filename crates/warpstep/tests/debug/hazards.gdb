# Both threads of a race can be looked at.
run race_in_block
print mine
cuda block (0,0,0) thread (3,0,0)
print mine
continue
run race_across_blocks
break crowd.cu:41 if blockIdx.x == 0 && threadIdx.x == 2
reverse-continue
print out[0]
delete
run unset
continue
run split_barrier
info cuda barriers
run wrong_mask
