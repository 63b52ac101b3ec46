# ROCgdb's commands, where lanes have parted.
info dispatches
thread
break 41
break 43
run branches
info threads
info agents
info queues
info dispatches
info lanes 0-3
print $_lane
print $_lane_count
print $_wave_id
print $_lane_workgroup_pos
print/x $exec
lane 35
lane
lane 64
lanes i % 2
delete
# Steps follow the lane.
next
next
next
next
next
print sum
next
next
lane apply 1-2 35 print sum
kill
break 54 if $_streq($_lane_workgroup_pos, "[70,0,0]") || $_lane == 50
run rotate
info threads
thread 3
info lanes -all 31-33
lane 32
thread 4
thread apply all print i
print tile[70]
x/2dw local#8
next
print next
continue
delete
run overrun
print i
print $_lane
