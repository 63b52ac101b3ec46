reverse-step
break 38 if i == 130
run mix
# Lines are undone one by one, and memory with them.
print data[i]
reverse-next
reverse-next
reverse-next
print data[i]
print total
# Into a call from its end, around its loop, and out to where it was made.
reverse-step
reverse-step 4
info locals
reverse-finish
reverse-finish
# Back over a barrier, to the start of the thread.
reverse-next 4
reverse-next
reverse-stepi
# The past can be looked at, but not changed.
cuda thread 40
cuda thread 2
set variable total = 5
# Forwards again, with breakpoints, and on into the present.
next
tbreak 33
continue
continue
print data[i]
next
# Breakpoints in earlier blocks, which had finished.
delete
break 35
reverse-continue
reverse-continue
print total
reverse-continue
print total
reverse-continue
cuda block 2
# Each line is printed once, and the result is what it would have been.
delete
continue
# An assignment is part of the history.
tbreak 33
run mix
set variable sum = 50
set variable total = 1000
next
reverse-next
print sum
reverse-next
print total
next 2
print data[i]
print total
kill
# The heap's objects come back.
tbreak 46
run heap
print *cell
reverse-next
print *cell
reverse-next 2
print *cell
reverse-next
next 2
print *cell
continue
# Before a finding, and past it again without a second report.
run overrun
reverse-step
reverse-step
print data[0]
next 3
print data[0]
continue
# In a long loop.
tbreak 60
run count
print data[0]
break 59 if k == 5 && threadIdx.x == 33
reverse-continue
print data[33]
delete
continue
