break calls
run calls
info locals
next
# Into a recursion, and out of it with each result.
step
next
step
step
step
backtrace
up 2
print n
info args
down
finish
finish
next
print a
step
next
finish
next
print range
# An inlined call is a frame like any other.
step
next
step
backtrace
frame 1
info locals
finish
step
print b
print c
step
finish
finish
next
list
list
list -
list widen
list 17,18
# Stepping off the end of a thread goes on as `continue` does.
next
next
delete
continue
