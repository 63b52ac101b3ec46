# C's types and conversions need no program.
print 7 / 2 + 7 % -2 * 10
print -7 / 2
print 7 / 2.0
print 1 / 3.0f
print 1e10f
print 1.5e-7
print 0x1.8p1
print 2147483647 + 1
print 2147483648 + 1
print 0xffffffff + 1
print -1 < 1u
print -1L < 1u
print -1 / 2u
print 18446744073709551615u
print 010 + 0b11 + 0x10
print 1 << 4 >> 1 | 3 ^ 1 & 7
print -8 >> 1
print ~0u
print !5 || 2 > 1 && 1 != 1
print 0 && 1 / 0
print 1 ? 2 : 3.5
print 1, 2
print 'a'
print 'a' + 1
print '\n'
print (char)200
print (unsigned char)200
print (short)70000
print (int)-2.9
print (float)16777217
print (bool)0.5
print (half)0.1
print (uint8_t)257 + (int64_t)1
print static_cast<unsigned>(-1)
print double(3) / 2
print (unsigned __int128)1 << 100
print (int *)16 + 1
print (long *)64 - (long *)16
print (char *)0
print "hi\033"
print "abc"[1]
print sizeof(long long) + sizeof(char) + sizeof 1.0f + sizeof(int[3][2])
print sizeof(1 / 0)
print 1.0 / 0
whatis 1 + 1L
whatis 'a' + 'a'
whatis 1u + 1.0f
whatis (const char *const *)0
whatis (int (*)[3])0
print/x -1
print/t 10
print/o 8
print/z (short)5
print/c 65
print/d 'A'
print/u (char)-1
print/x 1.0f
print/f 0x3fc00000
print $ + $$ + $1
print $$3
print
# Each mistake has its message, and takes no history number.
print 1 / 0
print 1 +
print 1 2
print (1
print 1.5 % 2
print *1.0
print &1
print 1[2]
print 5@2
print 1.x
print 99999999999999999999
print 08
print "open
print #
print nothing
print $999
print $pc
print n = 1
print sqrt(2)
print (struct Absent *)0
print *(int *)16
print threadIdx
print/k 1
print 1
