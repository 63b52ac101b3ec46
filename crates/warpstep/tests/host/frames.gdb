# Neither of these stops in the kernel's stub.
break fill
break program.cu:24
run
continue
backtrace
up
print base
print out[1] + out[2]
print *out@4
print counter
up
print round
print origin
up
lanes i
down 2
print i
delete
frame 1
# The kernel runs to its end first.
next
print points[3]
print points->x
tbreak fill
continue
finish
print *out@4
continue
