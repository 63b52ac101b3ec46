# nvcc's location list gives the `else` branch the register of the `then` branch; x must still be 20.
break 47
run branches
cuda thread 2
next
print x
next
next
print x
next
next
next
info locals
break 57 if k == 2
continue
print x
print total
delete
# An odd thread of another warp takes the other branch, and never enters the `while` loop.
tbreak 47 if i == 97
continue
next
next
print x
break 61 if i == 97
continue
info locals
print n
delete
continue
