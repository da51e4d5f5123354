package words

import "strings"

// UserAt writes USER@SITE.
func UserAt(user, site string) string { return user + "@" + site }

// SplitUser reads USER@SITE, or a SITE alone. A user's own name may have an @ in it, but a site's never has.
func SplitUser(text string) (user, site string, hasUser bool) {
	at := strings.LastIndexByte(text, '@')
	return text[:max(at, 0)], text[at+1:], at >= 0
}
