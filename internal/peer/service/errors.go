package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"forage/api"
	"forage/internal/files"
	"forage/internal/peer/engine"
)

// Error is a refusal. Its code is for programs, and its message tells a person what failed and what to do.
type Error struct {
	Code    api.ErrorCode
	Message string
	// Earliest is as in api.Error.
	Earliest *time.Time
}

func (e *Error) Error() string { return e.Message }

// Refuse makes an Error, with a message that is formatted as by fmt.Sprintf.
func Refuse(code api.ErrorCode, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// codeOf returns the code of a refusal, and "" for any other error.
func codeOf(err error) api.ErrorCode {
	if refusal, refused := errors.AsType[*Error](err); refused {
		return refusal.Code
	}
	return ""
}

// Explain turns any error of a use case into a refusal. The context is the one that the use case was called with.
// An error that nobody has foreseen gets api.CodeInternal, and the front end should log it.
func (s *Service) Explain(ctx context.Context, err error) *Error {
	if refusal, refused := errors.AsType[*Error](err); refused {
		return refusal
	}
	_, stalled := errors.AsType[*engine.StallError](err)
	switch {
	case stalled || errors.Is(err, files.ErrFull):
		return Refuse(api.CodeDiskFull,
			"site %s takes nothing new: %v; its jobs are kept, and it goes on once its admin has made room", s.name, err)
	case ctx.Err() != nil || errors.Is(err, engine.ErrStopped):
		return Refuse(api.CodeStopping, "%v", engine.ErrStopped)
	case errors.Is(err, engine.ErrUnreadable):
		return Refuse(api.CodeStoreUnreadable, "%v", err)
	}
	return Refuse(api.CodeInternal, "the peer failed: %v; tell this site's admin", err)
}
