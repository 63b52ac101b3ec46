# Without changes thread i leaves 2 * i + 7 + 3 + 30 + local[i % 3] + 0 - 2 + 5.
break calls.cu:75 if i == 1 && lap == 1
run
show language
delete
display sum
display/x small
display/3dw local
set var sum = 100
set variable copy += 20
print i
set small = -7
print n--
print local[1] <<= 4
set var packed.high = 300
set var packed.low = 9
print packed.low * 1000 + packed.high
set var colour = Blue
set var pair = {4, 0.25}
print pair
set var vector = {9}
print vector
next
info display
undisplay 2 3
next
undisplay 1
undisplay 1
# Another thread has its own variables, but the same shared and constant memory.
set var tile[0] = 1000, factor = 2
cuda thread 2
print n * 100 + small
x/4dw tile
x
x/2xg local
x/3ub &tile[0]
x/2fw &vector
x/tb &tile[5]
set var packed.bytes = "a"
x/s packed.bytes
x/2c packed.bytes
x/2dw &out[63]
x/i out
output/x local
echo \n
set $a = 5
set $p = pair
set $p.a = $a++
print $p.a * 10 + $a
print $never
whatis $rd1
print $pc > 0
print $1 = 2
print 3 = 4
print threadIdx.x = 1
print pair = vector
print pair = {1, 2, 3}
print out[64] = 1
ptype packed
ptype shape
ptype Square
ptype Colour
ptype add
whatis i = 99
print i
set language c
show language
print 1 < 2
set language fortran
set language auto
# 0: 1000 + 34. 1: 1 + 21 - 7 + 103 + 9 * 2 + 32 + 1000 - 212 + 6. 2: 1000 + 40.
continue
# Going back undoes an assignment, and the past can't be changed.
tbreak calls.cu:76
run
set var tile[1] = 50, out[1] = 60, sum = 70
reverse-next
print {tile[1], out[1], sum}
set var sum = 1
print count(1)
print twice(sum)
next
print {tile[1], out[1], sum}
continue
# With n = 0 the kernel branches on three values that nothing has set, unless we do.
tbreak calls.cu:77 if i == 0
run
set var n = 0, unset[1] = 0, spare = 0, *fresh = 0
continue
tbreak calls.cu:77 if i == 0
run
set var n = 0, unset[1] = 0, spare = 0
continue
