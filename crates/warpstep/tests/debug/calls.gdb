# Most of these functions are never called by the kernel.
print twice(1)
whatis twice(1.5f)
break calls.cu:76 if i == 2 && twice(i) == 4
run
print twice(21) + twice(0.25)
print twice(small)
print twice(twice(i))
print mixed(-3, 65535, 7, 1L << 40)
print/d negated(100)
print scaled(vector, 0.5)
print scaled({1, 1, 2, 2}, 3).w
print swapped(pair)
print swapped(Pair{8, 9})
print halved(3)
print next(colour)
print own(5)
print length("seven!!")
print times<int, 3>(5) + times(0.5f)
print pair.sum(10)
print pair.sum()
print pair + pair
print pair[7]
print Pair::answer() + pair.answer()
print add(40)
print function(4) + (*function)(1)
print shape->sides()
print square.name()
print swapped
ptype swapped(pair)
call greet()
# What a call writes stays.
call pair.bump()
print pair
call exchange(local[0], tile[5])
print local[0] * 10 + tile[5]
call exchange(copy, sum)
print copy * 10 + sum
print element(local, 2) = 30
print local
print count(2) + count(3)
print total
set var $box = boxed(77)
print *$box
call release($box, true)
print *$box
call release($box, false)
print *$box
# One that fails leaves nothing behind.
print crash(out, tile, local)
call doubt(out)
call meet(out)
print neighbour(i)
print {out[0], tile[0], local[0], total}
print twice()
print twice(pair)
print twice(1L)
print twice
print peek(own(1))
print absent(1)
print calls(out, 1, out)
print i(1)
condition 1 i = 3
# Thread 2 now has copy = 3, sum = 2 and local[2] = 30: 2 + 3 + 7 + 2 + 30 + 30 + 0 - 2 + 5.
delete
continue
