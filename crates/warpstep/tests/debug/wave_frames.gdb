# Frames and variables in a wave of 64 lanes, of which this one is in the upper half.
break square if value == 140
run calls
backtrace
next
info locals
up
print *point
print factor
up
print &point == 0
info locals
print point
print scales
print bias
print threadIdx
print warpSize
down 2
finish
finish
next
step
next
step
backtrace
finish
finish
next
# Assignments reach one lane's scratch memory.
set variable heavier.x = 1
print heavier
lane 43
print heavier
print square(2)
delete
next
print out[139]
print out[140]
continue
