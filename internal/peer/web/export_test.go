package web

import "time"

// LinkLasts and SessionLasts are for the tests that use a browser.
const LinkLasts, SessionLasts = linkLasts, sessionLasts

// Age makes all links and sessions older, since a real browser cannot share a fake clock.
func (d *Dashboard) Age(by time.Duration) {
	d.sessions.mu.Lock()
	defer d.sessions.mu.Unlock()
	for _, g := range d.sessions.grants {
		g.Expires = g.Expires.Add(-by)
	}
}
