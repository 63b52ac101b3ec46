# Watchpoints and going backwards, in a wave of 64 lanes.
tbreak 46
run branches
lane 39
print sum
who-wrote sum
reverse-next
reverse-next
print sum
watch sum
reverse-continue
reverse-continue
reverse-continue
print lap
continue
delete
watch out[50]
continue
who-wrote out[50]
delete
tbreak 55 if i == 40
run rotate
who-wrote tile[41]
watch tile[41]
reverse-continue
delete
tbreak square if value == 33
run calls
reverse-finish
reverse-step
backtrace
step
step
continue
