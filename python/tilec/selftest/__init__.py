"""`tilec selftest`: is the code that tilec makes right on this GPU?"""
