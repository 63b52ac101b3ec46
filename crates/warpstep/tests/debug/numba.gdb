break rows
break numba_app.py:22 if cuda.grid(1) == 5 and 0 < j <= 1 and matrix[i, j] > 0
break numba_app.py:6
run
show language
info args
next
delete 1
continue
info locals
print matrix[i, j]
print matrix[-1]
print matrix[::-3, 1:]
print matrix[cuda.blockIdx.x, 0], matrix.shape, matrix.strides, matrix.size, matrix.ndim, len(matrix)
print matrix[8, 0]
print matrix[0, 0, 0]
print matrix.shape[2]
print points[i]
print points[i].y
print (7 / 2, -7 // 2, -7 % 3, 7.5 % -2, 2 ** 10, -2 ** 2, 1 | 2 == 3, not wanted, 1 if i > 4 else 2)
print i // 0
print i +
print scaled(1, 2)
whatis matrix
whatis total
set print elements 4
print matrix
set print elements 200
next
next
next
next
next
print pair
set var total = 10
next
print n
next
step
backtrace
next
info args
next
info locals
up
print tile.shape
frame 0
finish
next
print tile[1, 1]
set var points[i].y = 1000
continue
