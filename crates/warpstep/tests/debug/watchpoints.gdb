watch total
tbreak fill
run mix
# Global memory, through this launch and the next.
watch out[70]
rwatch out[70]
awatch total if blockIdx.x == 1
info watchpoints
continue
continue
continue
continue
# Backwards, a watchpoint stops before the access.
reverse-continue
print total
delete
# Shared memory is its block's own.
tbreak 29 if blockIdx.x == 2
continue
watch ring[5]
rwatch ring[5]
continue
continue
delete
# Registers and local memory are their thread's own, until their function returns.
tbreak 19 if threadIdx.x == 35
continue
watch sum
awatch terms[1]
continue
continue
continue
continue
reverse-continue
reverse-continue
disable 10
continue
continue
continue
delete
# What can't be watched.
watch
watch t + 1
rwatch t
watch nothing
watch *(int *)8
watch data[0] if nothing
# A step ends at another thread's access, and a block's memory ends with the block.
tbreak 29
run mix
watch ring[40]
next 3
continue
