list main
break main
run
info args
next
next
print origin
print origin.x * 2 + $
print origin.x * 2
print $ + 1
print/x origin.x
whatis origin.y
next 2
step
info args
next
backtrace
# A step on a launch enters the kernel, and one off its end comes back.
step
backtrace
next
next
next
next
step
finish
finish
up
set var round = 3
print square(5)
continue
