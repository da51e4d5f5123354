package draft

import (
	"testing"
	"time"
)

var friday = time.Date(2030, time.May, 31, 14, 30, 0, 0, time.FixedZone("east", 2*3600))

func TestTimesToBegin(t *testing.T) {
	for _, reader := range []struct {
		read  func(string, time.Time) (time.Time, error)
		texts map[string]string
	}{
		{Begin, map[string]string{
			"now": "05-31 14:30:00", "+90s": "05-31 14:31:30", "now+60": "05-31 14:31:00", "NOW+2hours": "05-31 16:30:00",
			"+1d": "06-01 14:30:00", "18:00": "05-31 18:00:00", "9:15": "06-01 09:15:00", "6pm": "05-31 18:00:00",
			"noon": "06-01 12:00:00", "tomorrow": "06-01 00:00:00", "2030-07-04": "07-04 00:00:00",
			"2030-07-04 08:00": "07-04 08:00:00", "2030-07-04T08:00:00Z": "07-04 10:00:00",
			"+60": "", "25:00": "", "": "", "now+999999999weeks": "", "2030-02-30": "",
		}},
		{QsubBegin, map[string]string{
			"1800": "05-31 18:00:00", "0900.30": "06-01 09:00:30", "07040800": "07-04 08:00:00", "203007040800": "07-04 08:00:00",
			"2500": "", "18:00": "", "180": "",
		}},
	} {
		for text, want := range reader.texts {
			at, err := reader.read(text, friday)
			if got := at.In(friday.Location()).Format("01-02 15:04:05"); (err != nil) != (want == "") || err == nil && got != want {
				t.Errorf("%q is %s (%v), want %q", text, got, err, want)
			}
		}
	}
}

func FuzzBegin(f *testing.F) {
	for _, text := range []string{"now+1hour", "+2d", "18:00", "2030-01-31T18:00", "01311800.30"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if at, err := Begin(text, friday); err == nil && at.Before(friday) && len(text) < len(time.DateOnly) {
			t.Errorf("%q has no date, and yet is in the past: %v", text, at)
		}
		if at, err := QsubBegin(text, friday); err == nil && at.Before(friday) && len(text) < len("YYMMDDhhmm") {
			t.Errorf("%q has no year, and yet is in the past: %v", text, at)
		}
	})
}
